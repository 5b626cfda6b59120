import pytest

from recommender.models import Site


@pytest.fixture
def real_site(api):
    return api


@pytest.fixture
def demo_site(real_site):
    Site.objects.update_or_create(defaults={"is_demo": True})
    return real_site
