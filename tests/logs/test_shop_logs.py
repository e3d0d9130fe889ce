"""What click logs bring: anonymous rows, sessions, event types, private columns and lost zeros."""

import json

import pandas as pd
import pytest

from heldout import HeldoutError, Task, audit
from heldout.cli import main
from heldout.qrels import leave_one_out, read_log, temporal

CLICKS = pd.DataFrame(
    {
        "ts": f"2024-06-{step + 1:02}",
        "session_id": f"s{user}-{step // 2}",
        "customer_id": f"K{user}",
        "sku": f"{(user + step) % 30:03}",
        "event_type": "purchase" if step in (0, 2) else "view",
        "town": "Ulm" if user < 10 else "Jena" if user < 19 else "Hof" if user < 29 else "Au",
        "email": f"k{user}@example.org",
    }
    for user in range(30)
    for step in range(4)
)


@pytest.fixture
def saved(tmp_path):
    def save(rows):
        rows.to_csv(tmp_path / "log.csv", index=False)
        return tmp_path / "log.csv"

    return save


def test_only_a_value_of_many_users_names_a_slice():
    task = leave_one_out(read_log(CLICKS), slice_by="town")
    sizes = {name: len(ids) for name, ids in task.slices.items() if "=" in name}
    assert sizes == {"town=Hof": 10, "town=Ulm": 10}
    assert task.notices[0].startswith("2 values of 'town' got no slice")
    assert "Jena" not in task.notices[0]


@pytest.mark.parametrize("column", ["user_id", "email", "household", "referrer"])
def test_a_column_that_identifies_users_is_refused(column):
    # Many rows of a few users are no crowd, and an address is private however many share it.
    rows = pd.concat([CLICKS.assign(household=CLICKS.index // 12, referrer="a@example.org")] * 5)
    with pytest.raises(HeldoutError, match="shared by 10 tested users") as error:
        temporal(read_log(rows), "2024-06-02", slice_by=column)
    assert "@" not in str(error.value)


@pytest.mark.parametrize("marker", ["", " ", "NULL", "\\N", "NA"])
@pytest.mark.parametrize(("header", "role"), [("customer_id", "user_id"), ("sku", "item_id")])
def test_rows_without_an_id_are_counted_and_can_be_left_out(saved, marker, header, role):
    strays = CLICKS[:12].assign(customer_id="stray", sku="stray")
    path = saved(pd.concat([CLICKS[:5], strays.assign(**{header: marker}), CLICKS[5:]]))
    with pytest.raises(HeldoutError, match=rf"line 7: the {role} is.*12 rows of 132.*drop_missing"):
        read_log(path)
    task = leave_one_out(read_log(path, drop_missing_ids=True))
    assert task.fingerprint == leave_one_out(read_log(CLICKS)).fingerprint
    assert task.notices == (f"Left out 12 rows of the log with no {role}.",)


def test_lines_keep_their_numbers_after_rows_are_left_out(saved):
    rows = CLICKS.copy()
    rows.loc[:2, "customer_id"], rows.loc[8, "ts"] = None, "soon"
    with pytest.raises(HeldoutError, match="line 10: the timestamp 'soon'"):
        read_log(saved(rows), drop_missing_ids=True)
    with pytest.raises(HeldoutError, match="no row with a value for user_id"):
        read_log(CLICKS.assign(customer_id=None), drop_missing_ids=True)


def test_a_marker_is_missing_however_many_rows_others_have_unless_it_is_said_to_be_an_id(saved):
    path = saved(pd.concat([CLICKS.replace({"K1": "NULL"}), *[CLICKS[8:]] * 9]))
    with pytest.raises(HeldoutError, match=r"line 6: the user_id is NULL.*4 rows.*null_ids"):
        read_log(path)
    assert "NULL" not in set(read_log(path, drop_missing_ids=True).interactions["user_id"])
    assert read_log(path, null_ids=True).interactions["user_id"].value_counts()["NULL"] == 4
    assert "NA" in set(read_log(CLICKS.replace({"K1": "NA"})).interactions["user_id"])


def test_the_command_shows_its_columns_and_a_fallback_is_a_notice(saved, tmp_path, capsys):
    rows = CLICKS.rename(columns={"customer_id": "Kundennummer"})
    rows.loc[0, "Kundennummer"] = None
    path = saved(rows)
    command = ["split", str(path), "--out", str(tmp_path / "task"), "--overwrite"]
    assert main(command) == 0
    shown = capsys.readouterr().out
    assert "user_id from 'session_id', item_id from 'sku', timestamp from 'ts'" in shown
    assert "Note: The column 'session_id' was taken as the user_id" in shown
    assert main([*command, "--column", "user_id=kundennummer", "--drop-missing-ids", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["columns"][str(path)]["user_id"] == "Kundennummer"
    assert read_log(path, columns={"user_id": "session_id"}).notices == ()


def test_lost_zeros_are_a_finding_and_the_ids_stay_apart():
    rows = CLICKS.copy()
    rows.loc[[3, 7], "sku"] = ["3", "4"]
    rows.loc[9, "customer_id"], rows.loc[13, "customer_id"] = "00", "0"
    task = leave_one_out(read_log(rows, pd.DataFrame({"sku": CLICKS["sku"].unique()})))
    found = [(f.count, *f.examples) for f in audit(task) if f.kind == "leading-zeros"]
    assert found == [(2, "003", "004"), (1, "00")]
    assert len(task.corpus) == 32
    assert "zeros may have been lost from 2 ids: `heldout audit`" in task.notices[0]
    with pytest.raises(HeldoutError, match=r"No item of the log.*zeros may have been lost"):
        read_log(CLICKS.astype({"sku": int}), CLICKS[["sku"]])


def test_lost_zeros_are_found_in_judgments_and_only_in_numbers():
    task = Task(["007", "010", "0a", "a", "1"], ["q"], {"q": {"7": 1, "a": 1}})
    assert [f.examples for f in audit(task) if f.kind == "leading-zeros"] == [("007",)]


@pytest.mark.parametrize(
    ("cut", "advice"),
    [
        ("05.06.2024", "as 2024-06-05 or 2024-05-06."),
        ("soon", "as 2024-06-05 or 2024-06-05 09:30."),
    ],
)
def test_an_unclear_cut_is_to_be_written_year_first(cut, advice):
    with pytest.raises(HeldoutError) as error:
        temporal(read_log(CLICKS), cut)
    assert str(error.value).endswith(advice)
    assert "format" not in str(error.value)


def test_event_types_become_ratings():
    with pytest.raises(HeldoutError, match=r"'purchase' is not a number.*map them to numbers"):
        read_log(CLICKS, columns={"rating": "event_type"})
    rows = CLICKS.assign(rating=CLICKS["event_type"].map({"view": 1, "cart": 2, "purchase": 3}))
    qrels = leave_one_out(read_log(rows), min_rating=3).qrels
    assert set(zip(qrels["query_id"], qrels["item_id"], strict=True)) == {
        (f"K{user}", f"{(user + 2) % 30:03}") for user in range(30)
    }
