"""Starts an MCP server, prints its tools, then calls the tool that each line of stdin names.

Usage: mcp_client.py COMMAND...   Each line is: TOOL ARGUMENTS-AS-JSON
"""

import asyncio
import json
import sys

import jsonschema
from mcp import Client, StdioServerParameters


async def main() -> None:
    async with Client(StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])) as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        print("tools:", *sorted(schemas), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, text = line.split(" ", 1)
            arguments = json.loads(text)
            jsonschema.validate(arguments, schemas[name])
            result = await client.call_tool(name, arguments)
            print(name, "failed:" if result.is_error else "done:", *(part.text for part in result.content), flush=True)


asyncio.run(main())
