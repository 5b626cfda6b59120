"""Reference implementations that the product is compared with."""
