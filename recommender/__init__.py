"""The recommender: its engine, storage, services, API and admin."""
