"""The report and the site, opened from disk in Chromium and Firefox, on a desktop and a phone."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import browsers
import pandas as pd
import pytest
from made_up_results import HOSTILE, result_of
from PIL import Image
from regressions import DropsNumbers, Together, cinema, gated_run, manuals, verdict_of

from heldout import Task, evaluate
from heldout.adapters import BM25, Popularity, Random
from heldout.cli import main
from heldout.reports.boards import boards_of
from heldout.reports.falls import link
from heldout.reports.site import publish
from heldout.reports.writing import write_report

pytestmark = pytest.mark.browser

METRICS = ["ndcg@10", "recall@10", "mrr", "map@10", "hit@5", "coverage@5", "gini@5", "novelty@5"]
AGREEMENT = {
    "annotators": ["A", "B"],
    "cohen": [{"a": "A", "b": "B", "n": 9, "kappa": 0.42, "intervals": {"kappa": [0.1, 0.7]}}],
    "fleiss": {"kappa": None, "undefined": "every vote is the same"},
}
PHOTOS, LONG = f"photos {HOSTILE}", "Random_" * 12


def picture(colour):
    Image.new("RGB", (300, 200), colour).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.fixture(scope="module")
def results():
    return [evaluate(Together(n, name="shop"), cinema(), METRICS) for n in (0, 6)]


@pytest.fixture(scope="module")
def run(results):
    colours = ("red", "green", "blue")
    photos = Task(
        {colour: {"image": picture(colour)} for colour in colours},
        {colour: f"something {colour} {HOSTILE}" for colour in colours},
        {colour: {colour: 1, "red" if colour != "red" else "blue": 0} for colour in colours},
        name=PHOTOS,
        details={"agreement": AGREEMENT, "credit": HOSTILE},
    )
    rankers = [Popularity(), Random(name=HOSTILE), Random(1, name=LONG), *map(Random, (2, 3))]
    others = [evaluate(ranker, cinema(), METRICS) for ranker in rankers]
    others += [evaluate(ranker, cinema().sampled(5)) for ranker in rankers[:2]]
    others += [evaluate(ranker, photos, ["hit@1"]) for ranker in rankers[1:3]]
    for index in (1, 2, 3):
        for n, name in enumerate("ab"):
            others.append(result_of(name, [n, index], "gini@5", task=f"weeks {index}"))
            others[-1].task.details["window"] = {"series": "weeks", "index": index}
    production = evaluate(BM25(name="production"), manuals())
    return gated_run(
        verdict_of(*results[::-1], slices=["light-users"]),
        verdict_of(evaluate(DropsNumbers(), manuals()), production, stored=False),
        others=[*others, production],
        tasks=[cinema(), cinema().sampled(5), manuals(), photos],
    )


@pytest.fixture(scope="module")
def report(run, tmp_path_factory):
    return write_report(run, boards_of(run), tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request):
    with request.param() as page:
        yield page


@pytest.fixture(params=[1280, 375])
def opened(request, browser, report):
    """Opens a view, and afterwards checks that nothing raised an error or was asked for."""

    def open_page(path=report, **state):
        browser.open(path.as_uri() + link(**state), request.param)
        return browser

    yield open_page
    assert not browser.run("sessionStorage.trouble")


def test_a_reviewer_finds_that_light_users_get_no_ranking(opened, results):
    page = opened()
    assert "on the slice 'light-users' (50% of users)" in " ".join(page.texts(".finding .where"))
    page.click(".finding .check", "ndcg@10 on light-users")
    assert page.texts(".task .lead")[0].startswith("shop regressed")
    assert page.text(".real .size") == "ndcg@10 on light-users: real fall."
    assert "light-users" in page.text(".shares .named")
    old, new = (result.slice("light-users").values("ndcg@10") for result in results)
    assert page.texts(".tally-labels span") == [
        f"{(new < old).sum()} lost",
        f"{(new > old).sum()} won",
    ]
    assert page.texts(".query .bad")[:10] == [
        f"\u2212{-loss:.3f}" for loss in sorted(new - old)[:10]
    ]
    assert page.text(".second .side") == "the baseline ndcg@10 1.000"
    assert page.text(".ranks .first").endswith("tied for ranks 1 to 116")
    assert "same score as 115 other items" in page.text(".tie")
    assert "real fall" in page.text(".slices .change")
    assert "light-users Users with" in page.text(".glossary")
    page.choose("metric", "mrr")
    assert page.text(".slices thead th:first-child") == "mrr"


def test_a_reviewer_finds_that_queries_with_numbers_return_nothing(opened):
    page = opened(task="manuals")
    assert "queries with a digit" in page.text(".where")
    assert page.text(".example h3").startswith("find part")
    assert page.text(".first .note") == "It returned no results."
    assert page.texts(".second .relevant small")[0].startswith("About part")
    assert page.texts(".ranks > *") == ["DropsNumbers: not in the top 100", "production: rank 1"]


def test_a_link_keeps_its_state_through_a_reload_and_back(opened):
    page = opened(task="cinema")
    wanted = {"against": "Popularity", "metric": "mrr", "slice": "heavy-users"}
    for name, value in wanted.items():
        page.choose(name, value)
    page.focus("[name=search]")
    page.type("film")
    page.focus(".query")
    first = page.text(".example h3")
    page.press("ArrowDown")
    assert (user := page.text(".example h3")) != first
    page.press("Enter")
    assert page.texts(".query:focus[aria-current=true]")
    page.choose("system", HOSTILE)
    page.reload()
    assert (page.chosen("system"), page.text(".example h3")) == (HOSTILE, user)
    page.click("nav a", "manuals")
    assert page.text("h1") == "manuals"
    page.back()
    page.back()
    wanted |= {"system": "shop", "search": "film"}
    assert {name: page.chosen(name) for name in wanted} == wanted
    assert page.text(".example h3") == user
    assert "the task gone, which this report does not have" in opened(task="gone").text("#lost")


def test_search_needs_all_its_words_in_one_title(opened):
    page = opened(
        task="cinema", system="shop", against="Popularity", metric="mrr", search="toy story 3"
    )
    seen, held = cinema().corpus.interactions, cinema().qrels
    lists = [evaluate(ranker, cinema()).top for ranker in (Together(6), Popularity())]
    rows = pd.concat([seen.rename(columns={"user_id": "query_id"}), held, *lists])
    has_it = rows["query_id"][rows["item_id"] == "0"].nunique()
    assert 0 < has_it < 240
    assert page.text(".found").startswith(f"{has_it} of 240 users")
    assert page.texts(".example mark")[:3] == ["Toy", "Story", "3"]
    assert opened(task="cinema", search="love alien").text(".example") == "No user matches."
    assert opened(task="cinema", search="toy soldiers 3").text(".example") == "No user matches."
    assert opened(task="cinema", search="AMELIE").texts(".example mark")[0] == "Amélie"


def test_two_systems_side_by_side_and_a_sampled_task(opened):
    page = opened(task="cinema", system="Random(seed=2)", against="shop")
    assert "Random(seed=2) is significantly worse." in page.text(".answers")
    page = opened(task=cinema().sampled(5).name)
    assert len(page.texts(".hits li")) == 20
    assert "shop, which leads on the full catalogue, has no" in page.texts("figcaption")[0]


def test_the_leaderboard_sorts_filters_and_defines(opened):
    page = opened(task="cinema")
    page.click(".sort", "gini@5")
    rising = page.texts(".leaderboard td:nth-of-type(8) .value")
    page.press("Enter")
    assert page.texts(".leaderboard td:nth-of-type(8) .value")[::-1] == rising == sorted(rising)
    page.click("[aria-label='What is gini@5?']")
    assert "Lower is better" in page.text(":popover-open")
    page.press("Escape")
    page.focus(".filter")
    page.type("shop")
    assert "real fall" in page.text(".leaderboard tbody th")


def test_pictures_enlarge_and_markup_stays_text(opened):
    page = opened(task=PHOTOS, search="something GREEN")
    assert page.text(".example h3") == f"something green {HOSTILE}"
    assert sorted(page.texts(".first .mark")) == ["✓ relevant", "✕ not relevant"]
    page.focus(".picture")
    page.press("Enter")
    [(natural, width)] = page.each("dialog img", "[it.naturalWidth, it.width]")
    assert (natural, width >= 290) == (256, True)
    page.press("Escape")
    page.click(".agreement summary")
    assert "0.42" in page.text(".agreement")
    assert not page.run("document.querySelector('img[src=x]')")


def test_no_view_has_anything_cut_off_in_either_theme(opened):
    page = opened()
    assert len(page.texts(".series circle")) == 6
    light = page.each("body", "getComputedStyle(it).backgroundColor")
    page.click("#theme")
    assert page.each("body", "getComputedStyle(it).backgroundColor") != light
    for address in page.each("nav a", "it.hash"):
        page.run(f"location.hash = {address!r}")
        page.each("section details", "it.open = true")
        page.texts("h1")
        too_wide = "it.scrollWidth > it.clientWidth + 1 && it.className + ':' + it.scrollWidth"
        assert not any(page.each("html, .card, .scroll", too_wide)), address


@pytest.fixture(scope="module")
def site(tmp_path_factory, results):
    """`b` lacks the second commit, `shop` is bad from the third, and the first is rerun last."""
    folder, (good, bad) = tmp_path_factory.mktemp("site"), results
    for day, commit in enumerate([1, 2, 3, 4, 1], 1):
        others = [
            result_of("b", [0.5, 1], task="another"),
            result_of("shop", [0, 1], task="another"),
        ]
        others += [replace(good, system="b")] * (commit != 2)
        run = gated_run(verdict_of(bad if commit >= 3 else good, good), others=others)
        stamp = {"commit": f"c{commit}", "lineage": (f"2020-01-0{commit}", commit)}
        front = publish(run | stamp | {"time": f"2030-01-0{day}"}, folder)
    return front


def test_the_site_opens_on_the_fall_and_its_points_open_their_runs(opened, site):
    page = opened(site)
    assert page.text("#latest code") == "c4"
    _, fall = page.texts("#runs .fall")
    assert page.chosen("task") == "cinema"
    assert fall.startswith(f"shop: {page.chosen('metric')} -")
    assert page.text("[aria-label=text] text").startswith("c3: -")
    assert (len(page.texts(".points circle")), len(page.texts("[aria-label=line] path"))) == (7, 3)
    colours = "[it.innerText.trim(), it.style.cssText]"
    before = dict(page.each(".key button", colours))
    page.choose("task", "another")
    assert dict(page.each(".key button", colours)) == before
    page.back()
    page.choose("metric", "map@10")
    page.click(".points [aria-label^='shop at c3']")
    page.wait_for("/runs/")
    assert "real fall" in page.text(".real .size")
    assert "holds no single users" in page.text(".browser")
    page.back()
    assert (page.chosen("metric"), page.text("figcaption b")) == ("map@10", "map@10 by commit")


def test_the_releases_results_and_site_open(opened, tmp_path):
    stored = Path(
        shutil.copytree(Path(__file__).parents[1] / "released/version-1", tmp_path / "old")
    )
    assert main(["report", str(stored / "last-run")]) == 0
    assert main(["publish", str(stored / "last-run"), "--site", str(stored / "site")]) == 0
    assert opened(stored / "site/index.html").texts(".points circle")
    page = opened(stored / "last-run/index.html")
    page.click("nav a", "leave-one-out")
    assert page.texts(".hits li")
