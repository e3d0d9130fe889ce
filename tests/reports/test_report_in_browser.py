"""The report and the site in Chromium, opened from disk."""

import io
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest
from made_up_results import HOSTILE, result_of, run_of, shop
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from heldout import Task, evaluate
from heldout.adapters import EASE, Popularity, Random
from heldout.reports.boards import boards_of
from heldout.reports.site import publish
from heldout.reports.writing import write_report

pytestmark = pytest.mark.browser

AGREEMENT = {
    "annotators": ["A", "B"],
    "cohen": [{"a": "A", "b": "B", "n": 9, "kappa": 0.42, "intervals": {"kappa": [0.1, 0.7]}}],
    "fleiss": {"kappa": None, "undefined": "every vote is the same"},
}


def picture(colour):
    Image.new("RGB", (300, 200), colour).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.fixture(scope="module")
def run():
    store = shop("Product {} " + HOSTILE.replace("{d}", ""))
    colours = ("red", "green", "blue")
    photos = Task(
        {colour: {"image": picture(colour)} for colour in colours},
        {colour: f"something {colour} {HOSTILE}" for colour in colours},
        {colour: {colour: 1, "red" if colour != "red" else "blue": 0} for colour in colours},
        name=f"photos {HOSTILE}",
        details={"agreement": AGREEMENT, "credit": HOSTILE},
    )
    rankers = [Popularity(), EASE(l2=1), Random(name=HOSTILE), *map(Random, (1, 2, 3))]
    results = [evaluate(r, store, ["ndcg@10", "mrr", "coverage@5", "gini@5"]) for r in rankers]
    results += [evaluate(ranker, store.sampled(5)) for ranker in rankers[:3]]
    results += [evaluate(ranker, photos, ["hit@1"]) for ranker in rankers[2:4]]
    results += [result_of(name, [n, 1], "rmse", task="stars") for n, name in enumerate("ab")]
    return run_of(*results, tasks=[store, photos])


@pytest.fixture(scope="module")
def opened():
    """Opens a file, and afterwards checks that it raised no error and asked for nothing else."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        @contextmanager
        def open_page(path, **options):
            page, trouble = browser.new_page(**options), []
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda what: trouble.append(what))
            page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r))
            page.goto(path.as_uri())
            yield page
            assert not trouble
            page.close()

        yield open_page


@pytest.fixture(scope="module")
def report(run, tmp_path_factory):
    return write_report(run, boards_of(run), tmp_path_factory.mktemp("report"))


@pytest.fixture
def page(opened, report):
    with opened(report) as page:
        yield page


def column(table, n):
    return [float(text) for text in table.locator(f"td:nth-of-type({n}) .value").all_inner_texts()]


def test_the_leaderboard_sorts_best_first_and_filters(page):
    task = page.locator("#task-2")
    table = task.locator(".leaderboard")
    assert column(table, 1) == sorted(column(table, 1), reverse=True)
    gini = table.get_by_role("button", name="gini@5", exact=True)
    gini.click()
    rising = column(table, 6)
    assert rising == sorted(rising)
    expect(table.locator("[aria-sort=ascending]")).to_contain_text("gini@5")
    gini.press("Enter")
    assert column(table, 6) == rising[::-1] != rising
    task.get_by_placeholder("Filter systems").fill("ease")
    expect(table.locator("tbody tr:visible")).to_have_count(1)


def test_a_definition_is_one_click_away(page):
    page.get_by_role("button", name="What is rmse?").click()
    expect(page.locator(":popover-open")).to_contain_text("Lower is better")


def test_the_charts_follow_the_chosen_metric_and_slices(page):
    task = page.locator("#task-2")
    titles = task.locator("figcaption b")
    wanted = ["cutoff k", "by slice", "against time", "against coverage@5", "against gini@5"]
    expect(titles).to_contain_text(wanted)
    dots = task.locator("svg[aria-label='ndcg@10 by slice'] circle")
    expect(dots).to_have_count(12)
    task.get_by_role("button", name="odd").click()
    expect(dots).to_have_count(18)
    task.get_by_label("Metric").select_option("mrr")
    expect(titles.first).to_have_text("mrr against the cutoff k")
    expect(page.locator("#task-3 figcaption b").first).to_contain_text("against sampled")


def test_drilling_down_by_keyboard(page, run):
    duel = page.locator("#task-2 .duel")
    duel.locator("summary").press("Enter")
    duel.get_by_label("First system").select_option(label="Random(seed=1)")
    duel.get_by_label("Second system").select_option(label="Popularity")
    expect(duel.locator(".outcome")).to_contain_text("Random(seed=1) is significantly worse.")
    task = shop()
    ours, theirs = (evaluate(r, task).per_query["ndcg@10"] for r in (Random(1), Popularity()))
    tally = f"{(ours > theirs).sum()} won{(ours == theirs).sum()} tied{(ours < theirs).sum()} lost"
    expect(duel.locator(".tally-labels")).to_have_text(tally)

    duel.get_by_label("Order of the examples").select_option("losses")
    expect(duel.locator(".hits").last.locator("li").first).to_have_class("relevant")
    first = duel.locator(".example h3").inner_text()
    duel.locator(".queries button").first.press("ArrowDown")
    expect(duel.locator(".example h3")).not_to_have_text(first)
    expect(duel.locator(".example")).to_contain_text("Latest history")

    expect(duel.locator(".found")).to_have_text("60 of 60 examples")
    duel.get_by_role("searchbox").fill("no such thing")
    expect(duel.locator(".example")).to_have_text("No example matches.")


def test_thumbnails_marks_and_agreement_show_and_markup_stays_text(page):
    task = page.locator("#task-1")
    task.locator(".duel summary").click()
    task.locator(".duel").get_by_role("searchbox").fill("something GREEN")
    expect(task.locator(".example h3")).to_have_text(f"something green {HOSTILE}")
    hits = task.locator(".hits").first
    assert sorted(hits.locator(".mark").all_inner_texts()) == [
        "unjudged",
        "✓ relevant",
        "✕ not relevant",
    ]
    expect(hits.locator("img").first).to_have_js_property("naturalWidth", 128)
    task.locator(".agreement summary").click()
    expect(task.locator(".agreement table")).to_contain_text(["0.42", "every vote is the same"])
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_it_fits_a_phone_in_the_dark(opened, report):
    with opened(report, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        for summary in page.locator(".drawers > details > summary").all():
            summary.click()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 17, 20)")
        page.get_by_label("Switch between light and dark").click()
        expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 245)")


def test_the_site_draws_the_trend_and_breaks_it_where_the_task_changed(opened, run, tmp_path):
    for day, version in enumerate("aabb", 1):
        result = result_of(HOSTILE, [day / 10, 1], task="a task")
        result = replace(result, task=replace(result.task, fingerprint=version))
        publish(run_of(replace(result, provenance={"time": f"2000-01-0{day}"})), tmp_path)
    with opened(publish(run, tmp_path)) as page:
        trend = page.locator(".trend", has_text="a task")
        expect(trend.locator("circle")).to_have_count(4)
        expect(trend.locator("[aria-label=line] path")).to_have_count(2)
        page.get_by_role("link", name="Open its report").click()
        page.locator("#task-2 .duel summary").click()
        expect(page.locator("#task-2 .outcome")).to_contain_text("won")
        expect(page.locator("#task-2 .browser")).to_be_hidden()
