"""One way to drive two browsers. Playwright cannot drive a stock Firefox, so Selenium does."""

import shutil
from contextlib import contextmanager

import pytest

# Kept in the tab's storage, so that an error survives a reload or a link.
WATCH = """() => {
  const note = (text) => (sessionStorage.trouble = text);
  addEventListener("error", (event) => note(event.message));
  addEventListener("securitypolicyviolation", (event) => note(`asked for ${event.blockedURI}`));
}"""
SHOWN = "[...document.querySelectorAll(selector)].filter((each) => each.checkVisibility())"


class Page:
    """Selectors match only what is shown."""

    def each(self, selector, expression):
        self.run("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return self.run(f"{SHOWN}.map((it) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "(it.innerText ?? it.textContent).replace(/\\s+/g, ' ').trim()")

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def choose(self, name, value):
        event = "['input', 'change'].map((e) => it.dispatchEvent(new Event(e, {bubbles: true})))"
        self.focus(f"select[name={name}]")
        assert value in self.options(name)
        self.each("select:focus", f"(it.value = {value!r}, {event})")

    def options(self, name):
        return self.each(f"select[name={name}]", "[...it.options].map((each) => each.value)")[0]

    def chosen(self, name):
        [value] = set(self.each(f"[name={name}]", "it.value"))
        return value

    def focus(self, selector):
        self.each(selector, "0")
        self.run(f"{SHOWN}[0].focus()", selector)

    def click(self, selector, text=""):
        place = next(n for n, shown in enumerate(self.texts(selector)) if text in shown)
        self.run(f"{SHOWN}[{place}].scrollIntoView({{block: 'center'}})", selector)
        box = self.each(selector, "it.getClientRects()[0].toJSON()")[place]
        self.click_at(box["x"] + min(box["width"] / 2, 40), box["y"] + box["height"] / 2)


class Chromium(Page):
    def __init__(self, page):
        self._page, self.back, self.reload = page, page.go_back, page.reload
        self.click_at, self.type = page.mouse.click, page.keyboard.type
        self.press = page.keyboard.press
        page.add_init_script(f"({WATCH})()")

    def open(self, address, width):
        self._page.set_viewport_size({"width": width, "height": 800})
        self._page.goto("about:blank")
        self._page.goto(address)

    def run(self, expression, selector=None):
        return self._page.evaluate(f"(selector) => {expression}", selector)

    def wait_for(self, part):
        self._page.wait_for_url(lambda address: part in address)


class Firefox(Page):
    def __init__(self, driver):
        self._driver, self.back, self.reload = driver, driver.back, driver.refresh
        driver.script.pin(WATCH)

    def open(self, address, width):
        size, context = {"width": width, "height": 800}, self._driver.current_window_handle
        self._driver.browsing_context.set_viewport(context=context, viewport=size)
        self._driver.get("about:blank")
        self._driver.get(address)

    def run(self, expression, selector=None):
        return self._driver.execute_script(
            f"const [selector] = arguments; return {expression}", selector
        )

    def wait_for(self, part):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self._driver, 30).until(lambda driver: part in driver.current_url)

    def click_at(self, x, y):
        actions = self._actions().w3c_actions
        actions.pointer_action.move_to_location(int(x), int(y)).click()
        actions.perform()

    def type(self, text):
        self._actions().send_keys(text).perform()

    def press(self, key):
        from selenium.webdriver import Keys

        self.type(
            {"ArrowDown": Keys.DOWN, "Enter": Keys.ENTER, "Escape": Keys.ESCAPE, "Tab": Keys.TAB}[
                key
            ]
        )

    def _actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self._driver, duration=0)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield Chromium(
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        )


@contextmanager
def firefox():
    from selenium import webdriver

    program, gecko = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    if not (program and gecko):
        pytest.skip("Firefox or geckodriver is not installed")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(gecko)) as driver:
        yield Firefox(driver)
