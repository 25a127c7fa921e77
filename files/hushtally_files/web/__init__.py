"""What the dashboard and the page for analysts share: a Flask app, access rules and a server."""
