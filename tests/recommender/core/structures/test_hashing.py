"""Keys are stored with every event, so `hash_id` may not change for an id of release 0.1.0."""

from xxhash import xxh3_64_intdigest

from recommender.core.structures.hashing import ANONYMOUS_ID_PREFIX, hash_ids, mark_anonymous_keys


def test_only_anonymous_ids_have_marked_keys():
    user_ids = ["007", "anon-1", "ar-anon", "xar-anon-1", "é"]
    keys = hash_ids([*user_ids, f"{ANONYMOUS_ID_PREFIX}1"])
    assert keys[:-1].tolist() == [xxh3_64_intdigest(text.encode()) - 2**63 for text in user_ids]
    assert mark_anonymous_keys(keys).tolist() == [False] * len(user_ids) + [True]
