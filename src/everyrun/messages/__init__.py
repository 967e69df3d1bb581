"""The one reader and writer of providers' and frameworks' messages, tool schemas and token usage.

`read_history` reads what a running agent reports. `read_message`, `read_request` and `read_reply`
read logs, and keep what they do not know as text. `dialects` has a module for each form of message,
and writes the requests and reads the responses of the three model APIs.
"""

from everyrun.messages.content import tool_call
from everyrun.messages.dialects.chat import chat_messages, chat_tools
from everyrun.messages.reader import read_history
from everyrun.messages.reasoning import strip_reasoning
from everyrun.messages.tool_schemas import OfferedTools
