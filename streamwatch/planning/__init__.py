"""Says what a series' traffic can show, and how soon, by running its monitor on that traffic with a change planted."""
