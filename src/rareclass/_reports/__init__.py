"""What a fitted model tells about itself: reports, plots, reasons and drift."""
