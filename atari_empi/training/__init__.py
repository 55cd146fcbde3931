"""The loop: collect a batch, update the network, estimate what the update did."""
