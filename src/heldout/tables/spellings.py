"""The usual headers of users and items, which logs, qrels and runs share. The earliest wins."""

#: Near a user or an item, but not the same thing. They are taken only if there is nothing better.
USER_FALLBACKS = ("visitor_id", "session_id")
ITEM_FALLBACKS = ("artist_id", "artist")

USER_SPELLINGS = (
    *("user", "uid", "customer_id", "customer", "client_id", "member_id", "reviewer_id"),
    *("person_id", "account_id", "user_name", *USER_FALLBACKS),
)
#: These hold an item's id, where a header such as `book` may hold its title.
ITEM_IDS = (
    *("item", "iid", "movie_id", "product_id", "sku", "asin", "parent_asin", "stock_code"),
    *("article_id", "book_id", "isbn", "track_id", "song_id", "video_id", "game_id", "anime_id"),
    *("recipe_id", "business_id", "content_id", "doc_id"),
)
ITEM_SPELLINGS = (
    *ITEM_IDS,
    *("movie", "product", "article", "book", "track", "song", "video", "game", *ITEM_FALLBACKS),
)
