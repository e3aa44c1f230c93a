"""Paging a list that is short enough to hold whole."""

from appliance.model.paging import Item, Page, PageQuery


def page_of(items: list[Item], query: PageQuery) -> Page[Item]:
    start = 0 if query.cursor is None else query.before_id()
    end = start + query.limit
    return Page(items[start:end], str(end) if end < len(items) else None)
