"""The front-page recommenders, their registry and the engine that runs them."""
