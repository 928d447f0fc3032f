"""Networks, action distributions and the policy made of them."""
