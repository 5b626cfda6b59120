"""Records which lists of a batch job are computed in the test's own process."""

from recommender.services.batch import shards


def record_computed_ids(monkeypatch):
    """Return a list that receives the id of each user whose list is computed, in order."""
    user_ids = []
    recommend_to_users = shards.recommend_to_users

    def record_users(batch, query):
        user_ids.extend(batch)
        return recommend_to_users(batch, query)

    monkeypatch.setattr(shards, "recommend_to_users", record_users)
    return user_ids
