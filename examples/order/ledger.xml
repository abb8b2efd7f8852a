<ledger/>
