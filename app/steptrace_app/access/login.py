"""The page on which a browser trades a token for a session."""

from html import escape
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from steptrace_app.access.keyring import SESSION_S, Keyring

_FORM_BYTES = 16 * 2**10
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Sign in · steptrace</title>
<style>
  :root {{ color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }}
  form {{ display: grid; gap: 12px; max-width: 320px; margin: 22vh auto 0 }}
  h1, p {{ margin: 0 }}
  input, button {{ font: inherit; padding: 8px 10px; border-radius: 6px; border: 1px solid #8888 }}
  button {{ background: #2563eb; color: white; border: 0; cursor: pointer }}
  [role=alert] {{ color: #dc2626 }}
</style>
<form method="post" action="/login">
  <h1>steptrace</h1>
  <label for="token">Read or admin token</label>
  <input id="token" name="token" type="password" autocomplete="current-password" autofocus required>
  <input name="next" type="hidden" value="{target}">
  <button>Sign in</button>
  <p role="alert">{problem}</p>
</form>
</html>
"""


def cookie_name(host: str) -> str:
    """Cookies ignore ports, and two servers on one machine must not sign each other out."""
    return "steptrace_" + "".join(filter(str.isalnum, host))


def login_page(target: str, problem: str = "") -> Response:
    page = _PAGE.format(target=escape(target), problem=escape(problem))
    return HTMLResponse(page, 401, {"Cache-Control": "no-store", "WWW-Authenticate": "Bearer"})


async def sign_in(request: Request, keyring: Keyring) -> Response:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _FORM_BYTES:
            return login_page("/", "That is too long to be a token.")
    form = parse_qs(body.decode(errors="replace"))
    token, target = form.get("token", [""])[0].strip(), form.get("next", ["/"])[0]
    if not target.startswith("/") or target[1:2] in ("/", "\\") or not target.isprintable():
        target = "/"  # Anything else could lead to another site.
    if "read" not in keyring.scopes_of(token):
        return login_page(target, "That is not one of this server's read or admin tokens.")
    response = RedirectResponse(target, 303)
    response.set_cookie(
        cookie_name(request.headers.get("host", "")),
        keyring.open_session(token),
        max_age=SESSION_S,
        httponly=True,
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


def sign_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(cookie_name(request.headers.get("host", "")))
    return response
