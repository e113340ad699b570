"""Training by back-propagation. It needs PyTorch, which nothing else imports."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError('this needs PyTorch: run `pip install ".[torch]"` in the sparselens folder')
