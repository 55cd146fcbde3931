"""Every speed trick. The model computes the same without them; runs/assembly.py applies them."""
