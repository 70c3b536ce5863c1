"""Recording a Nomad cluster: its event stream and its lists become events in a store."""
