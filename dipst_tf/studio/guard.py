"""Protects the studio from requests by other sites that are open in the browser."""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def check_origin(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """A link from elsewhere may open a page. Only our own pages may ask for anything in a project."""
    headers = request.headers
    own_origin = f"http://{headers.get('host')}"
    is_cross_origin = headers.get("origin", own_origin) != own_origin or headers.get(
        "sec-fetch-site", "none"
    ) not in (
        "none",
        "same-origin",
    )
    # No other site can add a header without asking first, and that request is refused.
    if request.scope["path"].startswith("/api/") and (
        is_cross_origin or (request.method != "GET" and "x-studio" not in headers)
    ):
        return Response(status_code=403)
    response = await call_next(request)
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
    return response
