"""Signals sent inside the transaction that makes a change, so that other tables can follow it.

That transaction holds a lock that writers need, so a receiver must not scan a table. Work of
unbounded size belongs in `privacy.scrub_steps`.
"""

from django.dispatch import Signal

user_erased = Signal()  # user_id, erased_until
users_merged = Signal()  # from_user_id, to_user_id, valid_until: rows dated up to then move
listings_deleted = Signal()  # item_ids, keys
times_shifted = Signal()  # seconds
