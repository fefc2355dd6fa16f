"""Results test by test, from whichever runners a check starts."""
