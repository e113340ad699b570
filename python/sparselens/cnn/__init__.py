"""Training by back-propagation. It needs PyTorch, which nothing else imports."""

from sparselens._runtime import require_extra

require_extra("torch", "PyTorch", "torch")
