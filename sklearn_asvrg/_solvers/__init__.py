"""The methods. A solver knows neither the layout of X nor the number of workers."""
