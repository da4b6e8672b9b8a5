"""What the report shows. A new section is computed here, listed in `page.py` and laid out in `page.html`."""
