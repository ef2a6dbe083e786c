"""Private: runtimes for a bundle's graphs. They need only numpy and the runtime itself."""
