"""A regular package, so that it comes before the one of this name that Opacus installs."""
