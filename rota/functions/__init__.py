"""Python functions as durable calls. It is a layer over the engine, the client and the agent."""
