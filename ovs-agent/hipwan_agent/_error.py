"""The agent's own error."""


class AgentError(Exception):
    """Something that an operator can put right. The message is one line with the cause and the remedy."""
