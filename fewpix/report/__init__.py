"""Tables, figures and the page. Nothing here knows a kind of experiment."""
