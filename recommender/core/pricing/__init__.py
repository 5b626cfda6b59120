"""Expected closing prices: the trained model, and its use on listings, drafts and live bids."""
