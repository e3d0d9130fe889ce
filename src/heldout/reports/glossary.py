"""What the stock slices are, for results whose task does not say."""

STOCK_SLICES = {
    "warm": "Held-out items with 5 training rows or more.",
    "cold": "Held-out items with fewer than 5 training rows.",
    "head": "Held-out items in the most popular 20% of the catalogue.",
    "tail": "Held-out items outside the most popular 20% of the catalogue.",
    "heavy-users": "Users with more training rows than the median tested user.",
    "light-users": "Users with no more training rows than the median tested user.",
    "new-users": "Users with no training rows.",
}
