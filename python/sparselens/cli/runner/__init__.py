"""What commands share as they run: folders, the journal, checkpoints, progress and interrupts."""
