"""A real node on loopback, with Ethereum's id, and test contracts at USDT's and WETH's places."""

import functools
import json
import signal
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from eth_utils import function_signature_to_4byte_selector

from loadtests.plumbing.postgresql import free_port
from riskline.domain import assets
from tests.deploy.support import program
from tests.support.explorers import USDT
from tests.support.server import PATIENCE, eventually
from tests.support.transfers import ETHER, fresh_address

HERE = Path(__file__).parent
WETH = assets.wrapper("ethereum")
FORWARDER, POOL = fresh_address(), fresh_address()


@functools.cache
def _compiled():
    asked = {
        "language": "Solidity",
        "sources": {"Contracts.sol": {"content": (HERE / "Contracts.sol").read_text()}},
        "settings": {"outputSelection": {"*": {"*": ["evm.deployedBytecode.object"]}}},
    }
    script = 'console.log(require("solc").compile(process.argv[1]))'
    printed = subprocess.check_output([program("node"), "-e", script, json.dumps(asked)], cwd=HERE)
    contracts = json.loads(printed)["contracts"]["Contracts.sol"]
    return {
        name: "0x" + own["evm"]["deployedBytecode"]["object"] for name, own in contracts.items()
    }


class Anvil:
    def __init__(self, process, url):
        self.process, self.url = process, url

    def rpc(self, method, *parameters):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
        request = urllib.request.Request(
            self.url, body.encode(), {"content-type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=PATIENCE
        ) as reply:
            answer = json.load(reply)
        assert "error" not in answer, answer
        return answer["result"]

    def send(self, sender, to, value=0, function="", *arguments, mine=True):
        """The same arguments, as the same transaction of its sender, make the same hash."""
        words = "".join(
            f"{int(own, 16) if isinstance(own, str) else own:064x}" for own in arguments
        )
        data = function and function_signature_to_4byte_selector(function).hex() + words
        self.rpc("anvil_setBalance", sender, hex(10**6 * ETHER))
        sent = {"from": sender, "to": to, "value": hex(value), "data": f"0x{data}"}
        name = self.rpc(
            "eth_sendTransaction", sent | {"gas": hex(500_000), "gasPrice": hex(10**10)}
        )
        if mine:
            self.mine()
        return name

    def mine(self, blocks=1):
        for _ in range(blocks):
            self.rpc("evm_mine")

    @property
    def head(self):
        return int(self.rpc("eth_blockNumber"), 16)

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def answers(self):
        try:
            return self.rpc("eth_chainId")
        except OSError:
            return None


@contextmanager
def running(chain_id=1):
    if not (found := list(HERE.glob("node_modules/@foundry-rs/anvil-*/bin/anvil"))):
        pytest.skip(f"{HERE} has no node_modules; run make test with npm installed")
    port = free_port()
    options = "--silent --no-mining --auto-impersonate --steps-tracing --order fifo"
    command = [found[0], *options.split(), f"--port={port}", f"--chain-id={chain_id}"]
    with subprocess.Popen(command) as process:
        try:
            anvil = Anvil(process, f"http://127.0.0.1:{port}")
            eventually(anvil.answers)
            places = {USDT: "Token", WETH: "Token", FORWARDER: "Forwarder", POOL: "Pool"}
            for address, name in places.items():
                anvil.rpc("anvil_setCode", address, _compiled()[name])
            anvil.send(fresh_address(), USDT, 0, "mint(address,uint256)", POOL, 10**15)
            yield anvil
        finally:
            process.kill()
