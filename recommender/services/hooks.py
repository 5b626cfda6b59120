"""Signals that extend training and clean-up. Connect receivers in `AppConfig.ready`."""

from django.dispatch import Signal

# A receiver returns the names of recommenders that must be trained, such as an experiment's.
naming_recommenders = Signal()
# Sent by the nightly clean-up. A receiver that raises does not stop the others.
cleaning_up = Signal()
# Sent before old impressions are rolled up into totals. A receiver that raises postpones that.
rolling_up = Signal()
