"""What a person does in the console, on a Playwright page."""


def press(page, *keys):
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def click(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def download(page, link):
    with page.expect_download() as started:
        page.get_by_role("link", name=link).click()
    return started.value.path()


def sign_in(page, key):
    page.get_by_label("Your API key").fill(key)
    press(page, "Enter")
