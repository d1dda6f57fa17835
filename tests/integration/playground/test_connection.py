"""The page with a server that wants a token, stops, starts, hangs, or is behind a proxy."""

import contextlib
import signal
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.hub import tokenizer_file
from tests.integration.playground.support import (
    TOKEN,
    choose,
    contents,
    counted,
    paste,
    shown_ids,
    sign_in,
)
from tests.serving import free_address, serving


def serving_names(address, *names, token=TOKEN):
    flags = [f"--tokenizer={name}={tokenizer_file('gpt2')}" for name in names]
    return serving(*flags, address=address, env={"TOKENWIRE_TOKEN": token}, http=True)


@contextlib.contextmanager
def proxy_under(prefix, address):
    """Yield the URL of a proxy that passes on the paths under a prefix, or else answers 502."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            with contextlib.closing(HTTPConnection(address, timeout=30)) as link:
                try:
                    link.request(self.command, self.path.removeprefix(prefix), body, self.headers)
                    response = link.getresponse()
                except OSError:
                    self.send_error(502)
                    return
                self.send_response(response.status)
                for name, value in response.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.read())

        def do_POST(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{prefix}/"
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("wrong", ["wrong", "お茶"])
def test_it_asks_until_it_has_the_right_token(locked, wrong):
    expect(locked.get_by_label("needs its token")).to_be_focused()
    expect(locked.locator("#token-problem")).to_be_hidden()
    sign_in(locked, wrong)
    expect(locked.locator("#token-problem")).to_contain_text("not this server's token")
    expect(locked.locator("main")).to_be_hidden()
    sign_in(locked)
    counted(locked)


def test_the_first_count_after_signing_in_is_shown_as_under_way(locked):
    locked.route("**/Encode", lambda route: None)
    sign_in(locked)
    expect(locked.locator("main")).to_be_visible()
    assert locked.locator(".count").first.text_content() == "Counting…"


def test_it_waits_for_a_stopped_server_and_takes_its_new_tokenizers(visit):
    address = free_address()
    with serving_names(address, "first", "second"):
        page = visit(f"http://{address}/")
        sign_in(page)
        choose(page, "second")
        counted(page)
    page.locator("#text").fill("Hello world")
    expect(page.locator("#outage")).to_contain_text("The server cannot be reached")
    expect(page.locator(".count").first).to_have_text("No count")
    expect(page.locator(".token, #sign-in:visible")).to_have_count(0)
    with serving_names(address, "third", "first"):
        assert shown_ids(page) == [15496, 995]
        expect(page.locator("#outage")).to_be_hidden()
        options = page.get_by_label("Tokenizer", exact=True).locator("option")
        expect(options).to_have_text(["third (text only)", "first (text only)"])
        expect(page.locator(".advice").first).to_contain_text("does not have second, so third is")


def test_the_right_token_is_not_called_wrong_while_the_server_is_stopped(visit):
    address = free_address()
    with serving_names(address, "first"):
        page = visit(f"http://{address}/")
        expect(page.get_by_label("needs its token")).to_be_focused()
    sign_in(page)
    expect(page.locator("#outage")).to_contain_text("The server cannot be reached")
    expect(page.locator("#token-problem")).to_be_hidden()
    with serving_names(address, "first"):
        counted(page)
        expect(page.locator("#sign-in")).to_be_hidden()


def test_a_new_token_keeps_the_choice_of_tokenizers(visit):
    address, names = free_address(), ("first", "second", "third")
    with serving_names(address, *names):
        page = visit(f"http://{address}/")
        sign_in(page)
        page.get_by_label("Compare two").check()
        choose(page, "third")
        choose(page, "first", "Second tokenizer")
        counted(page)
    with serving_names(address, *names, token="new"):
        page.locator("#text").fill("Hello world")
        expect(page.locator("#token-problem")).to_have_text("The server's token has changed.")
        sign_in(page, "new")
        assert shown_ids(page) == [15496, 995]
        assert [each.input_value() for each in page.locator(".tokenizer").all()] == [
            "third",
            "first",
        ]


def test_a_hung_server_leaves_no_old_count_and_a_paste_waits_for_it(page, server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        paste(page, "#text", '{"input": "Are you there?"}')
        # These do not wait, since the old count must be gone before any timeout.
        assert page.locator(".count").first.text_content() == "Counting…"
        assert page.locator(".result").first.get_attribute("aria-busy") == "true"
        expect(page.locator("#outage")).to_contain_text("The server is not answering")
        expect(page.locator(".token, #sign-in:visible")).to_have_count(0)
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(counted(page).locator(".span")).to_have_text("Are you there?")
    expect(page.locator("#outage")).to_be_hidden()


def test_it_works_under_a_proxys_prefix_and_understands_its_502(visit):
    address = free_address()
    with proxy_under("/tools/tokens", address) as url:
        with serving_names(address, "first"):
            page = visit(url)
            sign_in(page)
            counted(page)
            paste(page, "#text", '{"input": "Tea"}')
            expect(page.locator(".advice").first).to_contain_text("No tokenizer here takes chats")
            assert contents(page) == ["Tea"]
        page.get_by_role("radio", name="Text").check()
        expect(page.locator("#outage")).to_contain_text("cannot be reached")
        expect(page.locator("#outage")).to_contain_text("502")
