from pathlib import Path

from recommender import apps


def test_every_receiver_is_connected_without_the_admin():
    services = Path(apps.__file__).with_name("services")
    listening = {
        ".".join(path.relative_to(services).with_suffix("").parts)
        for path in services.rglob("*.py")
        if "@receiver(" in path.read_text()
    }
    assert listening == set(apps.RECEIVERS)
