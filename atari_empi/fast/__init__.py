"""Every speed trick. The model does not know of them, and computes the same without them."""
