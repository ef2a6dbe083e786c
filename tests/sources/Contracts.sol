// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

// Anyone can mint it, and wrap or unwrap coin in it.
contract Token {
    event Transfer(address indexed from, address indexed to, uint256 amount);
    event Deposit(address indexed holder, uint256 amount);
    event Withdrawal(address indexed holder, uint256 amount);
    mapping(address => uint256) public balanceOf;

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
        emit Transfer(address(0), to, amount);
    }

    function transfer(address to, uint256 amount) external {
        balanceOf[msg.sender] -= amount;
        balanceOf[to] += amount;
        emit Transfer(msg.sender, to, amount);
    }

    function deposit() external payable {
        balanceOf[msg.sender] += msg.value;
        emit Deposit(msg.sender, msg.value);
    }

    function withdraw(uint256 amount) external {
        balanceOf[msg.sender] -= amount;
        payable(msg.sender).transfer(amount);
        emit Withdrawal(msg.sender, amount);
    }
}

contract Forwarder {
    function forward(address payable to) external payable {
        to.transfer(msg.value);
    }

    // The payment succeeds, and is then undone by the call above it.
    function pretend(address payable to) external payable {
        try this.payAndRevert{value: msg.value}(to) {} catch {}
    }

    function payAndRevert(address payable to) external payable {
        to.transfer(msg.value);
        revert();
    }
}

// It gives 2,000 dollars, of six decimals, for each ether.
contract Pool {
    function swap(Token token, address to) external payable {
        token.transfer(to, msg.value * 2000 / 1e12);
    }
}
