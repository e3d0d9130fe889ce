"""Run files: reading them, writing them, and finding judged items in them."""
