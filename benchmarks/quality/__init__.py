"""How often a real model gets a job done through segue's arrangements, and through its peers'."""
