"""What each command prints, as Rich renderables."""
