"""The totals that the ledger gives an address: each one's feature name, and its plain label."""

LABELS = {
    "avg_min_between_sent_tnx": "Mean minutes before a payment sent",
    "avg_min_between_received_tnx": "Mean minutes before a payment received",
    "time_diff_between_first_and_last_mins": "Minutes from first to last payment",
    "sent_tnx": "Payments sent",
    "received_tnx": "Payments received",
    "number_of_created_contracts": "Contracts created",
    "unique_received_from_addresses": "Addresses that paid it",
    "unique_sent_to_addresses": "Addresses that it paid",
    "min_value_received": "Smallest payment received",
    "max_value_received": "Largest payment received",
    "avg_val_received": "Mean payment received",
    "min_val_sent": "Smallest payment sent",
    "max_val_sent": "Largest payment sent",
    "avg_val_sent": "Mean payment sent",
    "min_value_sent_to_contract": "Least ether put in a new contract",
    "max_val_sent_to_contract": "Most ether put in a new contract",
    "avg_value_sent_to_contract": "Mean ether put in a new contract",
    "total_transactions_including_tnx_to_create_contract": "Payments and contracts created",
    "total_ether_sent": "Ether sent",
    "total_ether_received": "Ether received",
    "total_ether_sent_contracts": "Ether put in new contracts",
    "total_ether_balance": "Ether received less sent",
    "total_erc20_tnxs": "Token transfers",
    "erc20_total_ether_received": "Tokens received",
    "erc20_total_ether_sent": "Tokens sent",
    "erc20_total_ether_sent_contract": "Its own token moved",
    "erc20_uniq_sent_addr": "Addresses that it sent tokens",
    "erc20_uniq_rec_addr": "Addresses that sent it tokens",
    "erc20_uniq_sent_addr_1": "Recipients of its own token",
    "erc20_uniq_rec_contract_addr": "Token contracts received",
    "erc20_min_val_rec": "Smallest token amount received",
    "erc20_max_val_rec": "Largest token amount received",
    "erc20_avg_val_rec": "Mean token amount received",
    "erc20_min_val_sent": "Smallest token amount sent",
    "erc20_max_val_sent": "Largest token amount sent",
    "erc20_avg_val_sent": "Mean token amount sent",
    "erc20_uniq_sent_token_name": "Token names sent",
    "erc20_uniq_rec_token_name": "Token names received",
}
NAMES = tuple(LABELS)


def label(feature: str) -> str:
    """Other models' features keep their own names."""
    return LABELS.get(feature, feature)
