"""What runs in tau2-bench's interpreter, which need not have everyrun. Start at `main.py`."""
