"""The console's tags. A link is plain text for a user who may not open its page.

Importing Unfold's admin loads every tag library, so these import the console when they are called.
"""

from django import template

register = template.Library()


@register.simple_tag(name="listing_link", takes_context=True)
def render_listing_link(context: template.RequestContext, item_id: str, text: str) -> str:
    from recommender.admin.cells import render_object_link

    return render_object_link(context.request, "listing", item_id, text, "c-plain")


@register.simple_tag(name="category_link", takes_context=True)
def render_category_link(context: template.RequestContext, category_id: str, text: str) -> str:
    from recommender.admin.cells import render_object_link

    return render_object_link(context.request, "category", category_id, text)


@register.filter(name="percent")
def format_percent(share: float) -> str:
    return f"{share:.0%}"
