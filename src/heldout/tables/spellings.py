"""The usual headers of each role, which every table shares. The earliest wins, unless two that a
table has are rivals."""

#: Near a user or an item, but not the same thing. They are taken only if there is nothing better.
USER_FALLBACKS = ("visitor_id", "session_id")
ITEM_FALLBACKS = ("artist_id", "artist")

USER_IDS = (
    *("user", "uid", "customer_id", "client_id", "member_id", "reviewer_id", "person_id"),
    "account_id",
)
USER_SPELLINGS = (*USER_IDS, "customer", "user_name", *USER_FALLBACKS)
#: These hold an item's id, where a header such as `book` may hold its title.
ITEM_IDS = (
    *("item", "iid", "movie_id", "product_id", "sku", "parent_asin", "stock_code", "article_id"),
    *("book_id", "isbn", "track_id", "song_id", "video_id", "game_id", "anime_id", "recipe_id"),
    *("business_id", "content_id"),
)
# Amazon's `asin` is a size or a colour of the `parent_asin`, by which its catalogue goes.
# PyTerrier has both docno and docid, which is a number of its own making.
DOCUMENT_IDS = ("docno", "doc_id", "corpus_id", "document_id", "passage_id", "pid", "did")
ITEM_KEYS = (*ITEM_IDS, "asin", *DOCUMENT_IDS, "image_id")
ITEM_RIVALS = (*{*ITEM_IDS} - {"parent_asin"}, "asin", "upc", "ean", "product_code", "item_code")
ITEM_SPELLINGS = (
    *ITEM_KEYS,
    *("movie", "product", "article", "book", "track", "song", "video", "game", *ITEM_FALLBACKS),
)
QUERY_IDS = ("qid", "topic_id", "question_id")
QUERY_TEXTS = ("query", "query_text", "question", "search_term", "keywords")

TITLES = ("doc_title", "name", "item_name", "product_name")
BODIES = ("description", "passage", "doc_text", "document_text", "body", "content", "contents")
TEXTS = (*BODIES, "overview", "plot", "summary", "abstract", "document", "doc", "html")
IMAGES = ("image_path", "image_file", "img", "photo", "picture", "poster")
FEATURES = ("genres", "genre", "tags", "categories", "category")
#: What people did, which a model's `score` beside it must not be taken for.
OUTCOMES = (
    "click",
    "clicked",
    "is_click",
    "is_selected",
    "purchased",
    "bought",
    "liked",
    "converted",
)

#: What databases and programs write for "no value".
NULLS = (
    *("NULL", "null", "Null", "(null)", "\\N", "None", "nil", "undefined"),
    *("NaN", "nan", "<NA>", "N/A", "n/a", "#N/A", "NA"),
)
