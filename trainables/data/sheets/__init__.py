"""One reader of CSV and Excel, and one set of rules for what their cells mean. `audit` uses it too."""
