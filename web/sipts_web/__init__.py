"""What the service and the dashboard share as web servers."""
