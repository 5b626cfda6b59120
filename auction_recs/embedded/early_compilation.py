"""Compiles kernels beside the downloads, the import and the training of a node's first `up`."""

import gc

import django

from auction_recs.embedded.attached_process import attach_to_parent


def main() -> None:
    attach_to_parent()
    gc.disable()  # collections take 6% of the compiler's time, and free little
    from recommender.core.structures.compiled import COMPILED_MARKER

    if not COMPILED_MARKER.exists():
        django.setup()
        from recommender.services.replication.warmup import warm_up_without_database

        warm_up_without_database()


if __name__ == "__main__":
    main()
