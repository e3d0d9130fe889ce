"""The options with which `heldout split` and `heldout audit` read a log."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from heldout.cli.table_options import add_table_options, named_columns, table_file
from heldout.qrels import Log, read_log


def add_log_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading a log")
    group.add_argument("--items", metavar="FILE", help="the catalogue, with text, images, features")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=HEADER",
        help="name the column of user_id, item_id, rating or timestamp, or the item table's id, "
        "text, image or features. Without a header, the column is ignored",
    )
    group.add_argument(
        "--context",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a further column of the log that rankers may see; repeat it for more",
    )
    group.add_argument(
        "--time-format",
        metavar="FORMAT",
        help="day-first, month-first, year-first, s, ms, us, ns, excel, or a strptime pattern",
    )
    group.add_argument(
        "--drop-missing-ids",
        action="store_true",
        help="leave out rows with no user or no item, such as anonymous ones",
    )
    group.add_argument("--null-ids", action="store_true", help="take NULL and None for real ids")
    group.add_argument("--test", metavar="FILE", help="the held-out rows of a split of your own")
    group.add_argument("--min-rating", type=float, metavar="R", help="the lowest liked rating")
    group.add_argument(
        "--repeats",
        action=BooleanOptionalAction,
        default=None,
        help="rank seen items too, to predict repeat consumption",
    )
    add_table_options(parser)


def log_from(path: str, arguments: Namespace) -> Log:
    return read_log(
        table_file(path, arguments),
        arguments.items and table_file(arguments.items, arguments),
        columns=named_columns(arguments, path),
        null_ids=arguments.null_ids,
        context=arguments.context,
        time_format=arguments.time_format,
        drop_missing_ids=arguments.drop_missing_ids,
    )
